"""Work on several cores or a cluster."""
