package embedded

import (
	"slices"
	"strings"
)

const misconf = "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to disk. " +
	"Commands that may modify the data set are disabled, because this instance is configured to report errors " +
	"during writes if RDB snapshotting fails (stop-writes-on-bgsave-error option). " +
	"Please check the Redis logs for details about the RDB error."

// writeCommands are those that Redis flags as writes, less the blocking ones.
var writeCommands = strings.Fields(`
	COPY DEL EXPIRE EXPIREAT FLUSHALL FLUSHDB MOVE PERSIST PEXPIRE PEXPIREAT RENAME RENAMENX RESTORE SORT SWAPDB UNLINK
	APPEND BITFIELD BITOP DECR DECRBY DELEX GETDEL GETEX GETSET INCR INCRBY INCRBYFLOAT MSET MSETNX PSETEX SET SETBIT
	SETEX SETNX SETRANGE
	HDEL HEXPIRE HGETDEL HGETEX HINCRBY HINCRBYFLOAT HMSET HPERSIST HPEXPIRE HSET HSETEX HSETNX
	LINSERT LMOVE LMPOP LPOP LPUSH LPUSHX LREM LSET LTRIM RPOP RPOPLPUSH RPUSH RPUSHX
	SADD SDIFFSTORE SINTERSTORE SMOVE SPOP SREM SUNIONSTORE
	ZADD ZDIFFSTORE ZINCRBY ZINTERSTORE ZMPOP ZPOPMAX ZPOPMIN ZRANGESTORE ZREM ZREMRANGEBYLEX ZREMRANGEBYRANK
	ZREMRANGEBYSCORE ZUNIONSTORE
	GEOADD GEORADIUS GEORADIUSBYMEMBER GEOSEARCHSTORE PFADD PFMERGE XACK XADD XAUTOCLAIM XCLAIM XDEL XGROUP XTRIM`)

// SetRefusing starts or stops the refusal of writes that follows a failed BGSAVE.
func (s *Server) SetRefusing(refusing bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusing = refusing
}

// refuses includes PING, as Redis does so that health checks notice.
func (s *Server) refuses(command string) bool {
	return s.refusing && (command == "PING" || slices.Contains(writeCommands, command))
}
