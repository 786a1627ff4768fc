"""Getting records into Kafka: source formats, ordering, pacing, intake and the simulator."""
