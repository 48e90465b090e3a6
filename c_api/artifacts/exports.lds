SHARDWISE_1.0 {
  global: sw_*;
  local: *;
};

SHARDWISE_1.1 {
  global:
    sw_parse_byte_size;
    sw_per_worker_values_lost_workers;
    sw_server_create_with_options;
} SHARDWISE_1.0;
