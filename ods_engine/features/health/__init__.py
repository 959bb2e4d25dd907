"""Health checks, and the measurements that runs keep for them."""
