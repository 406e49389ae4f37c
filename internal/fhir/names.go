package fhir

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// maxNames allows for a server of several nodes, each with a name of its own.
const maxNames = 16

// names remembers the bases under which the server has named itself in its Bundles.
type names struct {
	mu    sync.Mutex
	asked bool
	bases []string
}

func (n *names) learn(self string, q Query) {
	link, _, _ := strings.Cut(self, "?")
	base, named := strings.CutSuffix(link, "/"+q.request().path)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.asked = true
	if named && len(n.bases) < maxNames && !slices.Contains(n.bases, base) {
		n.bases = append(n.bases, strings.Clone(base))
	}
}

func (n *names) known() (bases []string, asked bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.bases), n.asked
}

// Bases returns the URLs under which a reference is to this server: the configured one, and those by which the server
// names itself. If no Bundle has told those yet, it makes one empty search of the type.
func (c *Client) Bases(ctx context.Context, resourceType string) ([]string, error) {
	if _, asked := c.server.names.known(); !asked {
		nothing := url.Values{"_lastUpdated": {"lt1970-01-02T00:00:00.000Z"}, "_count": {"1"}}
		_, err := c.First(ctx, Query{Type: resourceType, Params: nothing, Unstored: true})
		if err != nil && !Rejected(err) {
			return nil, err
		}
	}
	bases, _ := c.server.names.known()
	return append(bases, c.URL), nil
}
