package protocol

import (
	"cmp"
	"slices"
	"unique"
)

// NodeID is the identity of one of a client's nodes. It does not depend on the order of their list.
type NodeID struct{ name unique.Handle[string] }

// NewNodeID returns the identity of the node with the given name, which is also how errors show it.
func NewNodeID(name string) NodeID { return NodeID{unique.Make(name)} }

func (id NodeID) String() string { return id.name.Value() }

// ServerID tells apart the server processes that answer for nodes. 0 is unknown.
type ServerID uint32

// Nodes is a set of nodes.
type Nodes []NodeID

// With returns the set with the given nodes added. Like append, it may reuse the set's memory.
func (s Nodes) With(nodes ...NodeID) Nodes {
	for _, node := range nodes {
		if !slices.Contains(s, node) {
			s = append(s, node)
		}
	}
	return s
}

// Majority is how many of a number of nodes must agree. Nodes that are down count toward that number.
func Majority(nodes int) int { return nodes/2 + 1 }

// Spare is how many of the good nodes may fail with a majority left. It is negative if there is none now.
func Spare(good, nodes int) int { return good - Majority(nodes) }

// Enough reports whether the good nodes are a majority.
func Enough(good, nodes int) bool { return Spare(good, nodes) >= 0 }

// AtLeast returns the greatest value that a majority of the nodes reach, or else the least there is.
// There must be some, one for each node that has a value. It reorders them.
func AtLeast[T any](values []T, nodes int, compare func(a, b T) int) T {
	slices.SortFunc(values, compare)
	return values[max(len(values)-Majority(nodes), 0)]
}

// AtMost returns the least value that a majority stay within, given one for each node. It reorders them.
func AtMost[T cmp.Ordered](values []T) T {
	slices.Sort(values)
	return values[Majority(len(values))-1]
}
