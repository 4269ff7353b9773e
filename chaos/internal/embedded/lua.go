package embedded

import (
	"bufio"
	"bytes"
	"errors"
	"math"
	"strconv"
	"strings"

	luajson "github.com/alicebob/miniredis/v2/gopher-json"
	"github.com/alicebob/miniredis/v2/server"
	lua "github.com/yuin/gopher-lua"
)

// interpreter is a server's one Lua state, with Redis's script API.
type interpreter struct {
	state *lua.LState
	run   func(*server.Peer, *session, []string)

	// Scripts' commands run as one more client, whose replies pass through a buffer.
	peer    *server.Peer
	session session
	replies *bufio.Reader
}

func newInterpreter(run func(*server.Peer, *session, []string)) *interpreter {
	// The limit on the stack leaves room for unpacking the 8,000 values that Redis allows.
	state := lua.NewState(lua.Options{SkipOpenLibs: true, RegistrySize: 1024, RegistryMaxSize: 1 << 16, RegistryGrowStep: 1024})
	buffer := &bytes.Buffer{}
	in := &interpreter{state: state, run: run, peer: server.NewPeer(bufio.NewWriter(buffer)), replies: bufio.NewReader(buffer)}

	for _, open := range []lua.LGFunction{lua.OpenBase, lua.OpenTable, lua.OpenString, lua.OpenMath} {
		open(state)
	}
	luajson.Loader(state)
	state.SetGlobal("cjson", state.Get(-1))
	state.SetTop(0)
	for _, name := range []string{"dofile", "loadfile", "module", "require", "print", "_printregs"} {
		state.SetGlobal(name, lua.LNil)
	}
	state.SetGlobal("redis", state.SetFuncs(state.NewTable(), map[string]lua.LGFunction{
		"call":               func(*lua.LState) int { return in.call(true) },
		"pcall":              func(*lua.LState) int { return in.call(false) },
		"error_reply":        func(*lua.LState) int { return in.push(in.tagged("err", state.CheckString(1))) },
		"status_reply":       func(*lua.LState) int { return in.push(in.tagged("ok", state.CheckString(1))) },
		"sha1hex":            func(*lua.LState) int { return in.push(lua.LString(sha1Hex(state.CheckString(1)))) },
		"replicate_commands": func(*lua.LState) int { return in.push(lua.LTrue) },
	}))

	refuse := func(action string) lua.LGFunction {
		return func(*lua.LState) int {
			state.RaiseError("Script attempted to %s global variable '%s'", action, state.Get(2))
			return 0
		}
	}
	state.SetMetatable(state.G.Global, state.SetFuncs(state.NewTable(), map[string]lua.LGFunction{
		"__index":    refuse("access nonexistent"),
		"__newindex": refuse("create"),
	}))
	return in
}

// eval runs a script and writes its result to peer.
func (in *interpreter) eval(peer *server.Peer, database int, code *lua.FunctionProto, keys, args []string) {
	if in.session.database != database {
		if _, err := in.command([]string{"SELECT", strconv.Itoa(database)}); err != nil {
			peer.WriteError(err.Error())
			return
		}
	}
	state := in.state
	defer state.SetTop(0)
	state.G.Global.RawSetString("KEYS", in.list(keys))
	state.G.Global.RawSetString("ARGV", in.list(args))
	state.Push(state.NewFunctionFromProto(code))
	var failure *lua.ApiError
	switch err := state.PCall(0, 1, nil); {
	case err == nil:
		writeValue(peer, state.Get(-1))
	case !errors.As(err, &failure):
		peer.WriteError("ERR " + err.Error())
	case failure.Object.Type() == lua.LTTable:
		writeValue(peer, failure.Object)
	default:
		peer.WriteError("ERR " + failure.Object.String())
	}
}

// call is redis.call if raise is set, and otherwise redis.pcall.
func (in *interpreter) call(raise bool) int {
	reply, err := in.commandOnStack()
	if err == nil {
		return in.push(in.value(reply))
	}
	failure := in.tagged("err", err.Error())
	if raise {
		in.state.Error(failure, 0)
	}
	return in.push(failure)
}

func (in *interpreter) commandOnStack() (any, error) {
	request := make([]string, in.state.GetTop())
	for i := range request {
		switch arg := in.state.Get(i + 1).(type) {
		case lua.LString:
			request[i] = string(arg)
		case lua.LNumber:
			request[i] = formatNumber(float64(arg))
		default:
			return nil, errors.New("ERR Lua redis lib command arguments must be strings or integers")
		}
	}
	if len(request) == 0 {
		return nil, errors.New("ERR Please specify at least one argument for this redis lib call")
	}
	request[0] = strings.ToUpper(request[0])
	switch request[0] {
	case "EVAL", "EVALSHA", "EVAL_RO", "EVALSHA_RO", "SCRIPT", "MULTI", "EXEC", "DISCARD", "WATCH", "UNWATCH",
		"SUBSCRIBE", "PSUBSCRIBE", "UNSUBSCRIBE", "PUNSUBSCRIBE", "HELLO", "AUTH", "CLIENT", "QUIT":
		return nil, errors.New("ERR This Redis command is not allowed from script")
	}
	return in.command(request)
}

func (in *interpreter) command(request []string) (any, error) {
	in.run(in.peer, &in.session, request)
	in.peer.Flush()
	return server.ParseReply(in.replies)
}

// formatNumber is C's %.17g, with which Redis passes a Lua number to a command.
func formatNumber(number float64) string {
	if number == math.Trunc(number) && math.Abs(number) < 1e17 {
		return strconv.FormatInt(int64(number), 10)
	}
	return strconv.FormatFloat(number, 'g', 17, 64)
}

func (in *interpreter) push(value lua.LValue) int {
	in.state.Push(value)
	return 1
}

// tagged makes the table that stands for a status ("ok") or error ("err") reply.
func (in *interpreter) tagged(tag, text string) *lua.LTable {
	table := in.state.CreateTable(0, 1)
	table.RawSetString(tag, lua.LString(text))
	return table
}

func (in *interpreter) list(items []string) *lua.LTable {
	table := in.state.CreateTable(len(items), 0)
	for _, item := range items {
		table.Append(lua.LString(item))
	}
	return table
}

// value converts a command's reply to Lua.
func (in *interpreter) value(reply any) lua.LValue {
	switch reply := reply.(type) {
	case int:
		return lua.LNumber(reply)
	case string:
		return lua.LString(reply)
	case server.Simple:
		return in.tagged("ok", string(reply))
	case []any:
		table := in.state.CreateTable(len(reply), 0)
		for _, item := range reply {
			table.Append(in.value(item))
		}
		return table
	}
	return lua.LFalse
}

// writeValue converts a script's result to a reply.
func writeValue(peer *server.Peer, value lua.LValue) {
	switch value := value.(type) {
	case lua.LNumber:
		peer.WriteRaw(":" + strconv.FormatInt(int64(value), 10) + "\r\n")
	case lua.LString:
		peer.WriteBulk(string(value))
	case *lua.LTable:
		writeTable(peer, value)
	default:
		if value == lua.LTrue {
			peer.WriteInt(1)
		} else {
			peer.WriteNull()
		}
	}
}

func writeTable(peer *server.Peer, table *lua.LTable) {
	if text, ok := table.RawGetString("err").(lua.LString); ok {
		peer.WriteError(string(text))
		return
	}
	if text, ok := table.RawGetString("ok").(lua.LString); ok {
		peer.WriteInline(string(text))
		return
	}
	length := 0
	for table.RawGetInt(length+1) != lua.LNil {
		length++
	}
	peer.WriteLen(length)
	for i := range length {
		writeValue(peer, table.RawGetInt(i+1))
	}
}
