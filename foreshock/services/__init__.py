"""The Kafka and PostgreSQL that Foreshock fetches, starts and stops for users who bring none."""
