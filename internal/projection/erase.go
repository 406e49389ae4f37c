package projection

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
)

// Ref names one resource.
type Ref struct{ Type, ID string }

// ParseRef reads Type/id.
func ParseRef(text string) (Ref, error) {
	resourceType, id, _ := strings.Cut(strings.TrimSpace(text), "/")
	if !fhirpath.IsResource(resourceType) || !fhir.ValidID(id) {
		return Ref{}, fmt.Errorf("%q is not Type/id, such as Patient/123", text)
	}
	return Ref{resourceType, id}, nil
}

func (r Ref) String() string { return r.Type + "/" + r.ID }

// Receipt is the proof of an erasure, or its preview.
type Receipt struct {
	// ID numbers the record of the erasure. It is zero for a preview.
	ID       int64     `json:"id,omitempty"`
	Subjects []string  `json:"subjects"`
	Actor    string    `json:"actor"`
	Time     time.Time `json:"time"`
	Tables   []Cleared `json:"tables"`
	// Confirmed says that a read after the commit found nothing left.
	Confirmed bool `json:"confirmed"`
	// NotCleared names the places that may still hold the data.
	NotCleared []string `json:"notCleared"`
}

// With returns the receipt with more that is cleared.
func (r Receipt) With(tables []Cleared) Receipt {
	r.Tables = slices.Clone(r.Tables)
	for _, more := range tables {
		i := slices.IndexFunc(r.Tables, func(c Cleared) bool { return c.Table == more.Table })
		if i < 0 {
			r.Tables = append(r.Tables, more)
			continue
		}
		r.Tables[i].Resources += more.Resources
		r.Tables[i].Rows += more.Rows
		r.Tables[i].Shared += more.Shared
	}
	return r
}

// Cleared counts what an erasure removes from one table.
type Cleared struct {
	Table     string `json:"table"`
	Resources int    `json:"resources"`
	Rows      int    `json:"rows"`
	// Shared counts those of the resources that refer to another Patient too.
	Shared int `json:"shared,omitempty"`
}
