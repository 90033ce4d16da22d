"""The boards of a lab: listing them, sharing them, and coping when they misbehave."""
