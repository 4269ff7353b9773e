package wire

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"strings"
)

// Handover is what a ticket from Detach says. The ticket is ticketPrefix, then in URL-safe base64 the
// CRC-32 of the JSON and the JSON. Later releases must read it.
type Handover struct {
	Name    []byte   `json:"name"`
	Names   [][]byte `json:"names"`             // all of them, without the prefix
	Value   []byte   `json:"value"`             // what the nodes store
	MinHold int64    `json:"minHold,omitempty"` // ms still to run
	Expires int64    `json:"expires,omitempty"` // when the keys do, in µs of node time
}

const ticketPrefix = "redlock1."

// Ticket encodes the handover.
func (h *Handover) Ticket() string {
	body, _ := json.Marshal(h) // bytes and numbers always encode
	sum := binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(body))
	return ticketPrefix + base64.RawURLEncoding.EncodeToString(append(sum, body...))
}

// ParseTicket returns a ticket's handover, and the holder in its Value.
func ParseTicket(ticket string) (*Handover, Holder, error) {
	encoded, ours := strings.CutPrefix(strings.TrimSpace(ticket), ticketPrefix)
	if !ours {
		return nil, Holder{}, errors.New("that is not a ticket from Detach, or it is from a newer release")
	}
	var h Handover
	raw, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	if err == nil && len(raw) > crc32.Size && binary.BigEndian.Uint32(raw) == crc32.ChecksumIEEE(raw[crc32.Size:]) &&
		json.Unmarshal(raw[crc32.Size:], &h) == nil {
		if holder, ok := ParseHolder(string(h.Value)); ok {
			return &h, holder, nil
		}
	}
	return nil, Holder{}, errors.New("the ticket is damaged")
}
