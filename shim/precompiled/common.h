// What most of the shim's files include, read once for all of them. Each file still names its own
// includes, since the linter reads it without this one.
#include "shim/process/process.h"
#include "shim/process/thread_state.h"
