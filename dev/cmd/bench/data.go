package main

import (
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/dev/stack"
)

//go:embed multiply.sql
var multiply string

const (
	// A copy is 800 Observations, 100 CommunicationRequests and 100 Tasks. Of the Observations, 700 are
	// blood pressures.
	perCopy, pressuresPerCopy = 1000, 700
	extraVersions             = 300
)

var types = []string{"Observation", "CommunicationRequest", "Task"}

const labs = `{name: labs, resource: Observation, where: [{path: "value.ofType(Quantity).exists()"}],
  select: [{column: [
  {name: patient_id, path: subject.getReferenceKey(Patient)}, {name: code, path: code.coding.first().code},
  {name: value, path: value.ofType(Quantity).value}, {name: unit, path: value.ofType(Quantity).unit}]}]}`

// large is a laboratory result of about 16 KB, most of it in small elements, which cost a parser the most.
func large(id string, n int) string {
	const note = `{"authorString":"analyser %d","time":"2026-01-02T03:04:05Z",` +
		`"text":"Calibration %d of sample %d passed within the limits of %x."}`
	var notes []string
	for i := range 110 {
		notes = append(notes, fmt.Sprintf(note, i, i*n, n, i*n*7919))
	}
	return strings.TrimSuffix(lab(id, n), "}") + `,"note":[` + strings.Join(notes, ",") + `]}`
}

func lab(id string, n int) string {
	const result = `{"resourceType":"Observation","id":%q,"status":"final",` +
		`"code":{"coding":[{"system":"http://loinc.org","code":"2339-0"}]},` +
		`"subject":{"reference":"Patient/p%d"},"valueQuantity":{"value":%d.5,"unit":"mg/dL"}}`
	return fmt.Sprintf(result, id, n, 70+n%60)
}

func seed(n int) string {
	switch id := "seed-" + strconv.Itoa(n); {
	case n < pressuresPerCopy:
		return rig.BP(id, "p"+strconv.Itoa(n), "final", 100+n%60, 60+n%40)
	case n < 780:
		return lab(id, n)
	case n < 800:
		return large(id, n)
	case n < 900:
		return rig.WhatsApp(id, "completed")
	default:
		const task = `{"resourceType":"Task","id":%q,"status":"completed","intent":"order",` +
			`"for":{"reference":"Patient/p%d"},"basedOn":[{"reference":"CarePlan/plan%[2]d"}]}`
		return fmt.Sprintf(task, id, n)
	}
}

// startHAPI starts the stack, if it is not up, and grows its data to so many copies.
func (b *bench) startHAPI(copies int) {
	if b.Stack == nil {
		b.startWithOneCopy()
	}
	if copies > b.copies {
		bounds := strings.NewReplacer(":first", strconv.Itoa(b.copies-1), ":last", strconv.Itoa(copies-2))
		b.hapiSQL(bounds.Replace(multiply))
		b.hapiSQL("VACUUM ANALYZE")
		b.hapiSQL("CHECKPOINT")
		b.copies = copies
	}
}

func (b *bench) startWithOneCopy() {
	var err error
	b.Stack, err = stack.Start(stack.FastWhenWarm)
	rig.Must(b.t, err)
	b.t.Cleanup(b.Close)
	b.hapi = rig.FHIR{T: b.t, URL: b.HAPIURL}
	b.copies = 1
	b.views = rig.Folder(b.t,
		"bp.yaml", b.bpView(),
		"labs.yaml", labs,
		"messages.yaml", rig.ProjectFile(b.t, "manifests/examples/messages.yaml"),
		"tasks.yaml", rig.ProjectFile(b.t, "manifests/examples/tasks.yaml"),
	)
	var resources []string
	for n := range perCopy {
		resources = append(resources, seed(n))
	}
	for batch := range slices.Chunk(resources, 250) {
		b.hapi.Transact(batch)
	}
	for version := range extraVersions {
		b.hapi.Put(rig.BP("seed-0", "p0", "amended", 200+version, 80))
	}
	// A first load is followed by a read of the last five minutes, which for data at rest is nothing.
	b.hapiSQL(`UPDATE hfj_resource SET res_updated = res_updated - interval '1 day';
		UPDATE hfj_res_ver SET res_updated = res_updated - interval '1 day'`)
}

func (b *bench) hapiSQL(sql string) { rig.SQL(b.t, b.HAPIPostgres.URL("hapi"), sql) }

func (b *bench) bpView() string { return rig.ProjectFile(b.t, "manifests/base/declarations/bp.yaml") }

// pressures returns the ids of n blood pressures, from the given one on.
func pressures(from, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprintf("c%d-%d", (from+i)/pressuresPerCopy, (from+i)%pressuresPerCopy)
	}
	return ids
}
