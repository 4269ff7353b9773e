package embedded

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

var (
	infoSections = []string{"server", "clients", "memory", "stats", "replication", "commandstats"}
	noReplID     = strings.Repeat("0", 40)
)

// info is the reply to INFO. As in Redis, an unknown section is empty.
func (s *Server) info(sections []string) string {
	if len(sections) == 0 {
		sections = infoSections
	}
	texts := make([]string, 0, len(sections))
	for _, section := range sections {
		if text := s.infoSection(strings.ToLower(section)); text != "" {
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, "\r\n")
}

func (s *Server) infoSection(section string) string {
	switch section {
	case "all", "everything", "default":
		return s.info(nil)
	case "server":
		return fmt.Sprintf("# Server\r\nredis_version:7.0.0\r\nredis_mode:standalone\r\nrun_id:%s\r\nuptime_in_seconds:%d\r\n",
			s.boot.RunID, s.now.Unix()-s.boot.Started.Unix())
	case "clients":
		return fmt.Sprintf("# Clients\r\nconnected_clients:%d\r\n", s.front.ClientsLen())
	case "memory":
		return "# Memory\r\nmaxmemory:0\r\nmaxmemory_policy:noeviction\r\n"
	case "stats":
		return fmt.Sprintf("# Stats\r\ntotal_connections_received:%d\r\ntotal_commands_processed:%d\r\nevicted_keys:%d\r\n",
			s.front.TotalConnections(), s.back.TotalCommands(), s.evicted)
	case "replication":
		return fmt.Sprintf("# Replication\r\nrole:master\r\nconnected_slaves:0\r\nmaster_replid:%s\r\nmaster_replid2:%s\r\n",
			s.boot.ReplID, cmp.Or(s.boot.FormerReplID, noReplID))
	case "commandstats":
		text := "# Commandstats\r\n"
		for _, command := range slices.Sorted(maps.Keys(s.wipes)) {
			text += fmt.Sprintf("cmdstat_%s:calls=%d,usec=0,usec_per_call=0.00,rejected_calls=0,failed_calls=0\r\n",
				command, s.wipes[command])
		}
		return text
	}
	return ""
}
