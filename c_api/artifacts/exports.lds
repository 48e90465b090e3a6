SHARDWISE_1.0 {
  global: sw_*;
  local: *;
};

SHARDWISE_1.1 {
  global:
    sw_checkpoint_read_state;
    sw_coordinator_create_table;
    sw_coordinator_restore_with_options;
    sw_hash_strings;
    sw_lookup_read;
    sw_optimizer_adagrad;
    sw_optimizer_adam;
    sw_optimizer_ftrl;
    sw_optimizer_sgd;
    sw_parse_byte_size;
    sw_per_worker_values_lost_workers;
    sw_pull;
    sw_pulled_push;
    sw_pulled_release;
    sw_pulled_value;
    sw_pulled_values;
    sw_push;
    sw_restore_with_options;
    sw_rules_shipped;
    sw_server_create_with_options;
    sw_table_assign;
    sw_table_contains;
    sw_table_create;
    sw_table_describe;
    sw_table_export;
    sw_table_from_value;
    sw_table_release;
    sw_table_remove;
    sw_table_set_learning_rate;
    sw_table_share;
    sw_table_slots;
    sw_table_status;
    sw_table_to_value;
    sw_variable_learning_rate;
    sw_variable_optimizer;
    sw_variable_set_learning_rate;
    sw_variable_slots;
    sw_variable_steps;
} SHARDWISE_1.0;
