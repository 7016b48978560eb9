"""What a running job asks its CI system: why it runs, and what earlier runs left."""
