SHARDWISE_1.0 {
  global: sw_*;
  local: *;
};

SHARDWISE_1.1 {
  global:
    sw_checkpoint_read_state;
    sw_coordinator_restore_with_options;
    sw_parse_byte_size;
    sw_per_worker_values_lost_workers;
    sw_restore_with_options;
    sw_rules_shipped;
    sw_server_create_with_options;
} SHARDWISE_1.0;
