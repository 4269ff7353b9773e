package wire

import (
	"crypto/rand"
	"strconv"
	"strings"

	"github.com/redlock/redlock/internal/protocol"
)

func parseMode(class string) (protocol.Mode, bool) {
	if digits, ok := strings.CutPrefix(class, "p"); ok {
		permits, err := strconv.ParseInt(digits, 10, 32)
		return protocol.Mode{Permits: int32(permits)}, err == nil && permits > 0
	}
	return protocol.Mode{Shared: class == "r"}, class == "r" || class == "w"
}

// An owner is a client's random id, the number of one of its calls, and an attempt of that call.
const (
	clientLength  = 16
	callLength    = 8
	attemptLength = 3
	ownerAlphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_"
)

// Owner identifies one attempt to take a lock.
type Owner [clientLength + callLength + attemptLength]byte

// NewClientID returns 96 random bits that tell one client from every other.
func NewClientID() string {
	id := make([]byte, clientLength)
	rand.Read(id)
	for i, b := range id {
		id[i] = ownerAlphabet[b%64]
	}
	return string(id)
}

// NewOwner returns the identity of one attempt.
func NewOwner(client string, call uint64, attempt int) Owner {
	var owner Owner
	copy(owner[:], client)
	putDigits(owner[clientLength:clientLength+callLength], call)
	putDigits(owner[clientLength+callLength:], uint64(attempt))
	return owner
}

func putDigits(digits []byte, n uint64) {
	for i := len(digits) - 1; i >= 0; i, n = i-1, n/64 {
		digits[i] = ownerAlphabet[n%64]
	}
}

// CallOf returns the call number in the name of a waiter, or 0, which no call has.
func CallOf(waiter string) (call uint64) {
	if len(waiter) < clientLength+callLength {
		return 0
	}
	for _, digit := range []byte(waiter[clientLength : clientLength+callLength]) {
		call = call*64 + uint64(strings.IndexByte(ownerAlphabet, digit))
	}
	return call
}

// Holder is what a node stores about one lease; lua/holders.lua gives the format.
type Holder struct {
	Owner   Owner
	Revoked bool
	Resting bool // unlocked, but within its minimum hold
	Mode    protocol.Mode
	Slot    int32
	Token   int64
	Label   string
}

const holderMagic = "redlock1 "

// Value encodes a live holder.
func (h *Holder) Value() string {
	value := append(make([]byte, 0, 160), holderMagic...)
	value = append(value, h.Owner[:]...)
	switch {
	case h.Mode.Shared:
		value = append(value, " +r"...)
	case h.Mode.Permits > 0:
		value = strconv.AppendInt(append(value, " +p"...), int64(h.Mode.Permits), 10)
		value = strconv.AppendInt(append(value, '#'), int64(h.Slot), 10)
	default:
		value = append(value, " +w"...)
	}
	value = strconv.AppendInt(append(value, ' '), h.Token, 10)
	return string(append(append(value, ' '), h.Label...))
}

// ParseHolder decodes a stored value.
func ParseHolder(value string) (h Holder, ok bool) {
	rest, ours := strings.CutPrefix(value, holderMagic)
	fields := strings.SplitN(rest, " ", 4)
	if !ours || len(fields) != 4 || len(fields[0]) != len(h.Owner) || fields[1] == "" {
		return h, false
	}
	copy(h.Owner[:], fields[0])
	h.Revoked, h.Resting, h.Label = fields[1][0] == '!', fields[1][0] == '~', fields[3]
	class, slot, _ := strings.Cut(fields[1][1:], "#")
	h.Slot = parseSlot(slot)
	h.Mode, ok = parseMode(class)
	token, err := strconv.ParseInt(fields[2], 10, 64)
	h.Token = token
	return h, ok && err == nil
}

func parseSlot(text string) int32 {
	if text == "" {
		return 0
	}
	slot, _ := strconv.ParseInt(text, 10, 32) // the script writes only digits here
	return int32(slot)
}
