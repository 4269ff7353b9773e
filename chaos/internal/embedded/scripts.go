package embedded

import (
	"crypto/sha1"
	"encoding/hex"
	"strconv"
	"strings"
	"sync"

	"github.com/alicebob/miniredis/v2/server"
	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

// script is a compiled script. It is immutable, and shared by all servers.
type script struct {
	source, sha string
	code        *lua.FunctionProto
}

var compiled sync.Map // source to *script

func compile(source string) (*script, error) {
	if known, ok := compiled.Load(source); ok {
		return known.(*script), nil
	}
	const name = "user_script"
	chunk, err := parse.Parse(strings.NewReader(source), name)
	if err != nil {
		return nil, err
	}
	code, err := lua.Compile(chunk, name)
	if err != nil {
		return nil, err
	}
	fresh := &script{source: source, sha: sha1Hex(source), code: code}
	compiled.Store(source, fresh)
	return fresh, nil
}

func sha1Hex(text string) string {
	sum := sha1.Sum([]byte(text))
	return hex.EncodeToString(sum[:])
}

// scripts is one server's script cache and interpreter.
type scripts struct {
	bySHA       map[string]*script
	interpreter *interpreter // built on first use
}

func (c *scripts) load(source string) (*script, error) {
	loaded, err := compile(source)
	if err != nil {
		return nil, err
	}
	if c.bySHA == nil {
		c.bySHA = map[string]*script{}
	}
	c.bySHA[loaded.sha] = loaded
	return loaded, nil
}

// mirror applies a SCRIPT command, to which the store gives the reply.
func (c *scripts) mirror(args []string) {
	switch {
	case len(args) == 2 && strings.EqualFold(args[0], "load"):
		_, _ = c.load(args[1]) // the store reports a syntax error
	case len(args) > 0 && strings.EqualFold(args[0], "flush"):
		clear(c.bySHA)
	}
}

// eval answers EVAL and EVALSHA. miniredis would build an interpreter for each call,
// which costs more than most scripts do.
func (s *Server) eval(peer *server.Peer, caller *session, command string, args []string) {
	keys := -1
	if len(args) >= 2 {
		if count, err := strconv.Atoi(args[1]); err == nil {
			keys = count
		}
	}
	if keys < 0 || keys > len(args)-2 || caller.inTransaction {
		// The store words the error, or queues the call.
		s.back.Dispatch(peer, append([]string{command}, args...))
		return
	}
	var chosen *script
	if command == "EVAL" {
		var err error
		if chosen, err = compile(args[0]); err != nil {
			peer.WriteError("ERR Error compiling script (new function): " + err.Error())
			return
		}
		if s.scripts.bySHA[chosen.sha] == nil {
			load := []string{"SCRIPT", "LOAD", chosen.source}
			s.scripts.mirror(load[1:])
			s.runUnheard(load...)
		}
	} else if chosen = s.scripts.bySHA[strings.ToLower(args[0])]; chosen == nil {
		peer.WriteError("NOSCRIPT No matching script. Please use EVAL.")
		return
	}
	if s.scripts.interpreter == nil {
		s.scripts.interpreter = newInterpreter(s.run)
	}
	s.scripts.interpreter.eval(peer, caller.database, chosen.code, args[2:2+keys], args[2+keys:])
}
