package projection

import (
	"fmt"
	"testing"
)

func TestARepairWritesOnlyWhatWouldChange(t *testing.T) {
	live := map[string]State{"a": {Version: 5, Writes: 7, Updated: noon}}
	tombstone := map[string]State{"a": {Version: 5, Writes: 7, Updated: noon, Deleted: true}}
	same := Record{ID: "a", Version: 5, Updated: noon}
	lower := Record{ID: "a", Version: 1, Updated: noon}
	deleted := Record{ID: "a", Version: 6, Deleted: true}
	notFound := Record{ID: "a", Deleted: true, Unversioned: true}
	for name, c := range map[string]struct {
		record  Record
		stored  map[string]State
		trusted trust
		want    string
	}{
		"the same":                 {same, live, trustVersions, ""},
		"the same, in a rewrite":   {same, live, trustNothing, "version 5 after 7 writes"},
		"the same as a tombstone":  {same, tombstone, trustVersions, "version 5 after 7 writes"},
		"never stored":             {same, nil, trustVersions, "version 5 after 0 writes"},
		"a lower version":          {lower, live, trustVersions, "version 1 after 7 writes"},
		"another time":             {Record{ID: "a", Version: 5}, live, trustVersions, "version 5 after 7 writes"},
		"a 410":                    {deleted, live, trustVersions, "version 6 after 7 writes"},
		"a 404":                    {notFound, live, trustVersions, "version 5 after 7 writes"},
		"a 404 of a tombstone":     {notFound, tombstone, trustNothing, ""},
		"a 404 that is not stored": {notFound, nil, trustNothing, ""},
	} {
		t.Run(name, func(t *testing.T) {
			var got string
			for _, record := range corrections([]Record{c.record}, c.stored, c.trusted) {
				got += fmt.Sprintf("version %d after %d writes", record.Version, record.Writes)
			}
			equal(t, got, c.want)
		})
	}
}
