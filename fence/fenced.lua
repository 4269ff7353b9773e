-- KEYS: the key, its mark. ARGV: the token, a command, the command's arguments after the key.
-- Tokens are stored and reported as the strings they came in, because Lua rounds a number that it prints.
local token, mark = ARGV[1], redis.call('GET', KEYS[2]) or '0'
if not string.find(mark, '^%d+$') then
  return redis.error_reply('ERR the mark of this key is not a token')
end
if tonumber(token) < tonumber(mark) then
  return redis.error_reply('STALETOKEN ' .. mark)
end
if token ~= mark then
  redis.call('SET', KEYS[2], token)
end
return redis.pcall(ARGV[2], KEYS[1], unpack(ARGV, 3))
