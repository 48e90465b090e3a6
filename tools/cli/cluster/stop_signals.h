// SIGTERM and Ctrl-C, as requests to stop this process and no other. A child that a plug-in forks
// or spawns inherits no blocked signal, and dies of these as any process does.

#ifndef SHARDWISE_TOOLS_CLI_CLUSTER_STOP_SIGNALS_H_
#define SHARDWISE_TOOLS_CLI_CLUSTER_STOP_SIGNALS_H_

namespace shardwise::cli {

// Call it once. From then on, the signals are counted.
void CatchStopSignals();
// Returns once for each of them.
void AwaitStopSignal();

}  // namespace shardwise::cli

#endif  // SHARDWISE_TOOLS_CLI_CLUSTER_STOP_SIGNALS_H_
