"""Features, the models that read them, their training and their file. No Kafka, no SQL."""
