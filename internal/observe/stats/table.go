package stats

// The counters of connections and of key-value commands.
var (
	CmdGet       = define("cmd_get", "Keys asked for.")
	GetHits      = define("get_hits", "Keys asked for and found.")
	GetMisses    = define("get_misses", "Keys asked for and not found.")
	CmdSet       = define("cmd_set", "Attempts to store a value that had arrived.")
	BytesRead    = define("bytes_read", "Bytes received from clients.")
	BytesWritten = define("bytes_written", "Bytes sent to clients.")
	BusyMicros   = define("busy_microseconds", "Time that workers spent not waiting for events.")

	CmdMeta      = define("cmd_meta", "Meta debug commands.")
	CmdFlush     = define("cmd_flush", "Requests to flush the whole cache.")
	CmdTouch     = define("cmd_touch", "Keys given a new lifetime, by touch, gat or mg.")
	TouchHits    = define("touch_hits", "Keys touched and found.")
	TouchMisses  = define("touch_misses", "Keys touched and not found.")
	DeleteHits   = define("delete_hits", "Deletes that found their key.")
	DeleteMisses = define("delete_misses", "Deletes that did not find their key.")
	IncrHits     = define("incr_hits", "Increments that found their key.")
	IncrMisses   = define("incr_misses", "Increments that did not find their key.")
	DecrHits     = define("decr_hits", "Decrements that found their key.")
	DecrMisses   = define("decr_misses", "Decrements that did not find their key.")
	CASHits      = define("cas_hits", "Conditional stores that succeeded.")
	CASMisses    = define("cas_misses", "Conditional stores that did not find their key.")
	CASBadValues = define("cas_badval", "Conditional stores that found another CAS value.")

	StoreTooLarge  = define("store_too_large", "Stores refused for being above the item size limit.")
	StoreNoMemory  = define("store_no_memory", "Stores refused for lack of memory.")
	SilentTooLarge = define("store_too_large_noreply", "Stores above the item size limit whose client asked for no reply.")
	PastDates      = define("exptime_past_date", "Lifetimes above 30 days that were read as a date in the past.")

	AuthCmds   = define("auth_cmds", "Attempts to log in.")
	AuthErrors = define("auth_errors", "Failed attempts to log in.")

	ConnYields = define("conn_yields", "Times that a connection spent its turn and let others run.")
	Quits      = define("quit_connections", "Connections that their client ended with `quit`.")
	IdleKicks  = define("idle_kicks", "Connections closed by the idle timeout.")

	StallKicks     = define("stall_kicks", "Connections closed because they had stalled while holding memory that others needed.")
	ReadAheadKicks = define("read_ahead_kicks", "Connections closed because they sent more than the buffers hold without reading a reply.")
	MemoryWaits    = define("memory_waits", "Times that a connection had to wait for cache memory or buffers that others held.")

	Forwarded       = define("forwarded", "Commands, and keys of multi-gets, that were for another node of the cluster.")
	ForwardFailures = define("forward_failures", "Those of them that no node answered, which gave a miss or an error.")
	Relayed         = define("relayed", "Commands, and keys of multi-gets, that were run for another node's clients.")

	TLSHandshakeErrors = define("ssl_handshake_errors", "TLS handshakes that failed.")
)
