-- A wrk script that checks every answer. Its arguments are a workload, then "access refresh client_id" for each grant.
local workloads = {}

local function has(text, part) return text:find(part, 1, true) end

-- Sends one MCP request with each grant's token in turn.
local function mcp(grants, method, params)
  local requests, turn = {}, 0
  for i, grant in ipairs(grants) do
    requests[i] = wrk.format("POST", "/mcp", {
      ["Content-Type"] = "application/json",
      ["Accept"] = "application/json, text/event-stream",
      ["Authorization"] = "Bearer " .. grant.access,
      ["MCP-Protocol-Version"] = "2025-11-25",
    }, string.format('{"jsonrpc":"2.0","id":%d,"method":"%s","params":%s}', i, method, params))
  end
  return function()
    turn = turn % #requests + 1
    return requests[turn]
  end
end

function workloads.list_devices(grants)
  return mcp(grants, "tools/call", '{"name":"list_devices","arguments":{}}'), function(status, body)
    -- The 50th device must be in the text, where its quote is escaped, and again in structuredContent.
    local in_text = status == 200 and has(body, 'Device 0050\\"')
    return in_text and body:find('Device 0050"', in_text, true)
  end
end

function workloads.tools_list(grants)
  return mcp(grants, "tools/list", "{}"), function(status, body)
    return status == 200 and has(body, '"tools":[') and has(body, '"name":"list_devices"')
  end
end

function workloads.refresh(grants)
  local token = grants[thread_number].refresh
  local form = "grant_type=refresh_token&client_id=" .. grants[thread_number].client
    .. "&resource=http%3A%2F%2F127.0.0.1%3A" .. wrk.port .. "%2Fmcp&refresh_token="
  local function send()
    return wrk.format("POST", "/oauth/token", { ["Content-Type"] = "application/x-www-form-urlencoded" }, form .. token)
  end
  return send, function(status, body)
    local successor = status == 200 and has(body, '"access_token":"') and body:match('"refresh_token":"([^"]+)"')
    if not successor or successor == token then return false end
    token = successor
    return true
  end
end

function workloads.register()
  local registration = wrk.format("POST", "/oauth/register", { ["Content-Type"] = "application/json" },
    '{"client_name":"bench","redirect_uris":["https://client.example/callback"],"response_types":["code"],'
    .. '"grant_types":["authorization_code","refresh_token"],"token_endpoint_auth_method":"none"}')
  return function() return registration end, function(status, body)
    return status == 201 and has(body, '"client_id":"')
  end
end

local threads, next_request, is_right = {}, nil, nil

function setup(thread)
  table.insert(threads, thread)
  thread:set("thread_number", #threads)
end

function init(args)
  right, wrong, bytes = 0, 0, 0
  local grants = {}
  for i = 2, #args do
    local access, refresh, client = args[i]:match("(%S+) (%S+) (%S+)")
    table.insert(grants, { access = access, refresh = refresh, client = client })
  end
  next_request, is_right = workloads[args[1]](grants)
end

function request() return next_request() end

function response(status, _, body)
  if is_right(status, body) then
    right, bytes = right + 1, bytes + #body
  else
    wrong = wrong + 1
    if wrong == 1 then print(status, body:sub(1, 300)) end
  end
end

function done(summary, latency)
  local function total(name)
    local sum = 0
    for _, thread in ipairs(threads) do sum = sum + thread:get(name) end
    return sum
  end
  local errors, answered = summary.errors, total("right")
  print(string.format('{"right":%d,"wrong":%d,"perSecond":%f,"p50Ms":%f,"p99Ms":%f,"replyBytes":%f}',
    answered, total("wrong") + errors.connect + errors.read + errors.write + errors.timeout,
    answered / summary.duration * 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    total("bytes") / math.max(answered, 1)))
end
