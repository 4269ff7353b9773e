-- One operation that fails must not fail its batch.
local function run_one(index, op)
  if not operations[op.kind] then
    need_holders()
  end
  if not operations[op.kind] then
    need_operator()
  end
  local ok, status, number, text = pcall(operations[op.kind], op)
  if not ok then
    report(index, 'error', 0, type(status) == 'table' and status.err or tostring(status))
  elseif status then
    report(index, status, number, text)
  end
end

-- Wake-ups come last, when the batch's own waiters have joined.
local function wake_all()
  for key, stop in pairs(unsettled) do
    pcall(wake, key, stop)
  end
end

return run_one, wake_all
