package redlock

import "context"

// Settle waits until every node has answered, so that no reply is on its way when a test cuts a link.
func (c *Client) Settle() {
	for range 2 { // the first may have overtaken an earlier batch
		c.survey(context.Background(), untilAll)
	}
}
