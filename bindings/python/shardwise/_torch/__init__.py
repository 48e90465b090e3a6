"""What `shardwise.torch` exports."""
