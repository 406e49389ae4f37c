package fhir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// State is what the server says of a resource.
type State int

// The states.
const (
	// Present comes with the resource.
	Present State = iota
	// Deleted comes with the delete's version.
	Deleted
	// Absent is gone with no version, as after an expunge.
	Absent
	// Unclear is a history entry that does not say whether it is a write or a delete. Only a read can tell.
	Unclear
)

// Entry is one resource as the server returned it, or the news that it is gone.
type Entry struct {
	ID      string
	State   State
	Version string
	// Updated is meta.lastUpdated. Servers give no time for a delete, so there it is when the delete was seen.
	Updated time.Time
	// JSON is a Present resource. It shares memory with its page, and so does ID.
	JSON string
}

// Gone reports whether the server no longer has the resource.
func (e Entry) Gone() bool { return e.State == Deleted || e.State == Absent }

var idPattern = regexp.MustCompile(`^[A-Za-z0-9.-]{1,64}$`)

// ValidID reports whether id is a FHIR id that cannot change the meaning of a URL.
func ValidID(id string) bool { return idPattern.MatchString(id) && id != "." && id != ".." }

// Read returns a resource's current state. That it is gone is a result, not an error.
func (c *Client) Read(ctx context.Context, resourceType, id string) (Entry, error) {
	if !ValidID(id) {
		return Entry{}, fmt.Errorf("%q is not a FHIR id", id)
	}
	rep, err := c.do(ctx, request{method: http.MethodGet, path: resourceType + "/" + id, expect: resourceType})
	// A proxy in trouble answers 404 too, but not with an OperationOutcome.
	if Status(err) == http.StatusNotFound && gjson.Get(rep.body, "resourceType").Str == "OperationOutcome" {
		return Entry{ID: id, State: Absent, Updated: rep.clock()}, nil
	}
	if Status(err) == http.StatusGone {
		version := versionOf(rep.header.Get("ETag"), rep.header.Get("Location"))
		if version == "" {
			return Entry{ID: id, State: Absent, Updated: rep.clock()}, nil
		}
		return Entry{ID: id, State: Deleted, Version: version, Updated: rep.clock()}, nil
	}
	if err != nil {
		return Entry{}, err
	}
	entry, err := resourceEntry(gjson.Parse(rep.body), resourceType)
	if err == nil && entry.ID != id {
		err = errors.New("the reply is another resource")
	}
	if err != nil {
		return Entry{}, fmt.Errorf("GET %s/%s: %w", resourceType, id, err)
	}
	return entry, nil
}

// versionOf takes a version from an ETag, as Microsoft's server gives it, or from a versioned URL, as HAPI does.
func versionOf(etag, location string) string {
	_, version, _ := strings.Cut(location, "/_history/")
	return cmp.Or(strings.Trim(strings.TrimPrefix(etag, "W/"), `"`), version)
}
