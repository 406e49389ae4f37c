package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/tidwall/gjson"

	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/dev/stack"
	"github.com/fhiroperator/fhir-operator/internal/fhir"
)

// download is the form of a request for one window, with places for the type and the two bounds.
type download string

const (
	bySearch  download = "%s?_lastUpdated=ge%s&_lastUpdated=lt%s&_sort=_lastUpdated,_id&_offset=0&_count=200"
	byHistory download = "%s/_history?_at=ge%s&_at=lt%s&_count=200"
)

// ceiling returns a client that only downloads every resource, in windows of about the given size, four at once.
// Its windows come straight from HAPI's database, before the clock starts.
func (b *bench) ceiling(form download, windowSize int) func() {
	var queries []string
	for _, resourceType := range types {
		bounds := append(rig.SQL(b.t, b.HAPIPostgres.URL("hapi"), fmt.Sprintf(`
			SELECT DISTINCT to_char(res_updated, 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"') FROM (
				SELECT res_updated, row_number() OVER (ORDER BY res_updated) n
				FROM hfj_resource WHERE res_type = '%s') r
			WHERE n %% %d = 1 ORDER BY 1`, resourceType, windowSize)), "2100-01-01T00:00:00Z")
		for i := range len(bounds) - 1 {
			queries = append(queries, fmt.Sprintf(string(form), resourceType, bounds[i], bounds[i+1]))
		}
	}
	client := rig.FHIR{T: b.t, URL: b.HAPIURL, HTTP: fhir.NewHTTP(nil)}
	return func() {
		rig.Parallel(4, len(queries), func(i int) {
			for query := queries[i]; query != ""; {
				query = client.OK("GET", query, "").Next()
			}
		})
	}
}

// perEvent is the design that the operator is measured against: for each event, a look at the stored version, one read
// and one guarded upsert, with eight workers.
type perEvent struct {
	t       rig.T
	hapi    rig.FHIR
	pool    *pgxpool.Pool
	workers chan struct{}
}

func newPerEvent(t rig.T, hapiURL, database string) perEvent {
	rig.SQL(t, database, `CREATE TABLE readings (id text PRIMARY KEY, version bigint NOT NULL, patient text,
		effective text, systolic numeric, diastolic numeric, at timestamptz DEFAULT now())`)
	pool, err := pgxpool.New(context.Background(), database+"&pool_max_conns=8")
	rig.Must(t, err)
	t.Cleanup(pool.Close)
	return perEvent{t, rig.FHIR{T: t, URL: hapiURL}, pool, make(chan struct{}, 8)}
}

func (p perEvent) handle(id string, version int64) {
	p.workers <- struct{}{}
	defer func() { <-p.workers }()
	ctx := context.Background()
	var stored int64
	const storedVersion = `SELECT coalesce(max(version), 0) FROM readings WHERE id = $1`
	rig.Must(p.t, p.pool.QueryRow(ctx, storedVersion, id).Scan(&stored))
	if stored >= version {
		return
	}
	o := p.hapi.OK("GET", "Observation/"+id, "")
	_, err := p.pool.Exec(
		ctx,
		`INSERT INTO readings AS r VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (id) DO UPDATE
		SET (version, patient, effective, systolic, diastolic, at) = ($2, $3, $4, $5, $6, now()) WHERE r.version < $2`,
		id,
		o.Get("meta.versionId").Int(),
		strings.TrimPrefix(o.Get("subject.reference").Str, "Patient/"),
		o.Get("effectiveDateTime").Str,
		o.Get("component.0.valueQuantity.value").Int(),
		o.Get("component.1.valueQuantity.value").Int(),
	)
	rig.Must(p.t, err)
}

func (p perEvent) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	p.handle(gjson.GetBytes(body, "data.resourceFhirId").Str, gjson.GetBytes(body, "data.resourceVersionId").Int())
}

func (b *bench) self() rig.Operator {
	binary, err := os.Executable()
	rig.Must(b.t, err)
	return rig.Operator{T: b.t, Binary: rig.OneBinary(binary)}
}

// startPerEvent puts that design behind HTTP.
func (b *bench) startPerEvent() rig.FHIR {
	address := fmt.Sprint("127.0.0.1:", stack.FreePort())
	b.self().Start("per-event", address, b.HAPIURL, rig.NewDatabase(b.t, b.postgres))
	client := rig.FHIR{T: b.t, URL: "http://" + address}
	rig.Eventually(b.t, "the baseline listens", func() bool { return client.Do("GET", "", "").Status == http.StatusOK })
	return client
}

// bareRenewal lists the plans and their Subscriptions, calls each plan, and lists the Subscriptions again.
func bareRenewal(server rig.FHIR, end string) {
	plans := server.Search("CarePlan?status=active&_elements=status")
	server.Search("Subscription?criteria=Task")
	parameters := `{"resourceType":"Parameters","parameter":[{"name":"end","valueInstant":"` + end + `"}]}`
	rig.Parallel(4, len(plans), func(i int) {
		server.OK("POST", "CarePlan/"+plans[i].Get("id").Str+"/$renew-due-events", parameters)
	})
	server.Search("Subscription?criteria=Task")
}
