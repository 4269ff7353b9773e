-- Reads the acquisition of one key, and grants it if the key is free and nobody is ahead. Otherwise it
-- sets op.
--
-- The arguments are the key and the value. 'a' tries; 'b' also queues, with its token as the ticket; 'c'
-- queues with a ticket that follows. They have the TTL of the last 'd', 'e' or 'f', which are the same
-- with a TTL first.

if kind >= 100 then
  kind, ttl, at = kind - 3, ARGV[at + 1], at + 1
end
local key, value, ticket = ARGV[at + 1], ARGV[at + 2], kind == 99 and ARGV[at + 3]
at, bucket = at + (ticket and 3 or 2), bucket + 1
if ready then
  local free, mine, rival = not (waiting and has_queue(queued, key)), false, nil
  if ticket and not free then
    local head = call('ZRANGE', QUEUE .. key, '0', '1', 'WITHSCORES')
    mine = head[1] == waiter_of(value) and head[1]
    rival = tonumber(head[mine and 4 or 2])
    free = mine or rival and rival > tonumber(ticket)
  end
  local set = free and try('SET', key, value, 'NX', 'PX', ttl)
  set = set and set.ok
  if set and mine then
    dequeue(key, mine)
  end
  if set and rival then
    -- From the next ticket, the client can tell whether its own next call would be first.
    local n = #reply
    reply[n + 1], reply[n + 2], reply[n + 3], reply[n + 4] = index, 'done', rival, ''
  end
  if not set then
    local token = match(value, TOKEN, STATE)
    op = {kind = 'A', keys = {key}, value = value, ttl = ttl, token = token,
      ticket = ticket or kind == 98 and token or '0', from = '', bucket = bucket - 1}
  elseif stamp then
    local mark = stamp(bucket, match(value, TOKEN, STATE), ceiling)
    if mark then
      local n = #reply
      reply[n + 1], reply[n + 2], reply[n + 3], reply[n + 4] = index, 'unstamped', mark, ''
    end
    backed = true
  else
    writes[written + 1], writes[written + 2], written = ARGV[bucket_base + bucket], highest, written + 2
  end
end
