package fhir

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

// Versions returns the server's record of one resource, oldest first, from the version that it had at a time. Where the
// server keeps or shows no history, that is only its present state. Unlike elsewhere, a version that is Gone has the
// time of its delete, or the zero time if the server does not tell.
func (c *Client) Versions(ctx context.Context, resourceType, id string, since time.Time) ([]Entry, error) {
	if !ValidID(id) {
		return nil, fmt.Errorf("%q is not a FHIR id", id)
	}
	versions, err := c.newestVersions(ctx, resourceType, id, since)
	if Rejected(err) || err == nil && len(versions) == 0 {
		var present Entry
		present, err = c.Read(ctx, resourceType, id)
		versions = []Entry{present}
	}
	if err != nil {
		return nil, err
	}
	slices.Reverse(versions)
	for i, v := range versions {
		if !v.Gone() {
			continue
		}
		path := resourceType + "/" + id
		if isLatest := i == len(versions)-1; !isLatest && ValidID(v.Version) {
			path += "/_history/" + v.Version
		}
		versions[i].Updated, err = c.deletedAt(ctx, path)
		if err != nil {
			return nil, err
		}
	}
	return versions, nil
}

func (c *Client) newestVersions(ctx context.Context, resourceType, id string, since time.Time) ([]Entry, error) {
	var versions []Entry
	// Without a bound, HAPI lists no more versions than it counted up to a minute ago, and leaves out the oldest.
	params := url.Values{"_count": {"50"}, "_since": {Instant(time.Unix(0, 0))}}
	q := Query{Type: resourceType, ID: id, History: true, Params: params}
	for page, err := range c.Pages(ctx, q) {
		if err != nil {
			return nil, err
		}
		for _, entry := range page.Entries {
			// A write during the listing moves the later pages on.
			if !slices.ContainsFunc(versions, func(e Entry) bool { return e.Version == entry.Version }) {
				versions = append(versions, entry)
			}
			if entry.State == Present && !entry.Updated.After(since) {
				return versions, nil
			}
		}
	}
	return versions, nil
}

var deletedAtPattern = regexp.MustCompile(`deleted at (\S+\w)`)

// deletedAt reads the words of a 410, which is the only place where HAPI gives the time of a delete.
func (c *Client) deletedAt(ctx context.Context, path string) (time.Time, error) {
	rep, err := c.do(ctx, request{method: http.MethodGet, path: path})
	if err != nil && !Rejected(err) {
		return time.Time{}, err
	}
	match := deletedAtPattern.FindStringSubmatch(gjson.Get(rep.body, "issue.0.diagnostics").Str)
	if rep.status != http.StatusGone || match == nil {
		return time.Time{}, nil
	}
	at, _ := time.Parse(time.RFC3339, match[1]) // In other words, it is not known.
	return at, nil
}
