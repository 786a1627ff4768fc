"""Takes alerts from their topics to Alertmanager, webhooks and the terminal."""
