SHARDWISE_1.0 {
  global: sw_*;
  local: *;
};
