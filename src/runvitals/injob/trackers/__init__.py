"""What a training loop calls: stat trackers and log items."""
