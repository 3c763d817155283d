/* Puts the job's summary into a folder, for the leader and for rank 0's agent. */
#pragma once

#include "base/safe_dir.h"
#include "remote/wire.h"

/* Tells the path or the error. A file of the same name and text will do: the folder may be shared. */
bool summary_file_put(const struct safe_dir *folder, const struct owner *owner, unsigned mode,
                      int64_t origin_unix_ns, const struct bytes *text);
