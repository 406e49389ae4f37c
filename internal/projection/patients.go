package projection

import (
	"slices"

	"github.com/valyala/fastjson"

	"github.com/fhiroperator/fhir-operator/internal/fhir"
	"github.com/fhiroperator/fhir-operator/internal/fhirpath"
)

// patientElsewhere stands among a resource's Patients for those of other servers. It is no valid id, so no erasure
// matches it, and it still shows that the resource is someone's.
const patientElsewhere = "/"

// patients finds the Patient references anywhere in a resource, whatever a view's columns show of them.
func patients(resource *fastjson.Value, bases []string) []string {
	ids := appendPatients(nil, resource, bases)
	slices.Sort(ids)
	return slices.Compact(ids)
}

func appendPatients(ids []string, node *fastjson.Value, bases []string) []string {
	for _, item := range node.GetArray() {
		ids = appendPatients(ids, item, bases)
	}
	node.GetObject().Visit(func(key []byte, value *fastjson.Value) {
		if string(key) != "reference" || value.Type() != fastjson.TypeString {
			ids = appendPatients(ids, value, bases)
			return
		}
		reference, _ := fhirpath.ParseReference(value.GetStringBytes())
		if string(reference.Type) != "Patient" {
			return
		}
		switch {
		case !reference.IsLocal(bases):
			ids = append(ids, patientElsewhere)
		case fhir.ValidID(string(reference.ID)):
			ids = append(ids, string(reference.ID))
		}
	})
	return ids
}
