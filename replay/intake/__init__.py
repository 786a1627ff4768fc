"""From anyone's JSON records on a Kafka topic to ordered, numbered frames."""
