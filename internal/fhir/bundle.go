package fhir

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// parseBundle splits a Bundle into entries without decoding or copying their resources.
func parseBundle(rep reply, q Query) (Page, error) {
	page := Page{Total: -1, Clock: rep.clock()}
	var entries gjson.Result
	var kind string
	for key, value := range gjson.Parse(rep.body).ForEach {
		switch key.Str {
		case "type":
			kind = value.Str
		case "total":
			page.Total = int(value.Int())
		case "meta":
			if t, err := time.Parse(time.RFC3339, value.Get("lastUpdated").Str); err == nil {
				page.Clock = t
			}
		case "link":
			page.self = value.Get(`#(relation=="self").url`).Str
			page.next = value.Get(`#(relation=="next").url`).Str
		case "entry":
			entries = value
		}
	}
	isList := kind == "searchset" || kind == "history"
	if !isList || entries.Exists() && !entries.IsArray() {
		return page, errors.New("the Bundle is not a list of search or history results")
	}
	for _, item := range entries.ForEach {
		entry, err := bundleEntry(item, q, page.Clock)
		if err != nil {
			return page, err
		}
		if entry.ID != "" {
			page.Entries = append(page.Entries, entry)
		}
	}
	return page, nil
}

// bundleEntry returns no id for an entry that only informs.
func bundleEntry(item gjson.Result, q Query, clock time.Time) (Entry, error) {
	var resource, req, response gjson.Result
	for key, value := range item.ForEach {
		switch key.Str {
		case "resource":
			resource = value
		case "request":
			req = value
		case "response":
			response = value
		}
	}
	if q.History && req.Get("method").Str == "DELETE" {
		return deletedEntry(resource, req, response, clock)
	}
	entry, err := resourceEntry(resource, q.Type)
	if err != nil && resource.Get("resourceType").Str == "OperationOutcome" {
		return Entry{}, warningIn(resource)
	}
	// Microsoft's $bulk-delete leaves a stub of the resource, and no request.
	if q.History && !req.Get("method").Exists() {
		entry.State = Unclear
		entry.JSON = ""
	}
	return entry, err
}

// deletedEntry reads a delete in a history.
func deletedEntry(resource, req, response gjson.Result, clock time.Time) (Entry, error) {
	target := req.Get("url").Str
	path, _, _ := strings.Cut(target, "/_history/")
	entry := Entry{
		ID:      path[strings.LastIndexByte(path, '/')+1:],
		State:   Deleted,
		Version: versionOf(response.Get("etag").Str, target),
		Updated: clock,
	}
	if entry.Version == "" { // Microsoft's server puts it in a stub of the resource.
		entry.Version = resource.Get("meta.versionId").Str
	}
	if !ValidID(entry.ID) || entry.Version == "" {
		return entry, errors.New("a delete in the history has no valid id or version")
	}
	return entry, nil
}

// warningIn returns nil for an OperationOutcome among the results that only informs.
func warningIn(outcome gjson.Result) error {
	if !outcome.Get(`issue.#(severity!="information")`).Exists() {
		return nil
	}
	issues, _ := renderOutcome(outcome.Raw, WithholdDiagnostics, "")
	return fmt.Errorf("the server warns that the result may not be whole%s", issues)
}

func resourceEntry(resource gjson.Result, resourceType string) (Entry, error) {
	entry := Entry{JSON: resource.Raw}
	var actual string
	found := 0
	for key, value := range resource.ForEach {
		switch key.Str {
		case "resourceType":
			actual = value.Str
			found++
		case "id":
			entry.ID = value.Str
			found++
		case "meta":
			entry.Version = value.Get("versionId").Str
			found++
			entry.Updated, _ = time.Parse(time.RFC3339, value.Get("lastUpdated").Str)
		}
		if found == 3 {
			break
		}
	}
	if actual != resourceType || entry.ID == "" {
		return Entry{}, fmt.Errorf("the reply holds something that is not a %s with an id", resourceType)
	}
	return entry, nil
}
