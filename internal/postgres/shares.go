package postgres

import (
	"cmp"
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/fhiroperator/fhir-operator/internal/projection"
)

// Every writer waits while one share of an erasure is carried out, so it is kept to about a tenth of a second.
const (
	shareSubjects = 200
	shareVersions = 3000
)

// share parts the subjects of an erasure. Patients come last, so that what is named itself is not first redacted.
func (p Projection) share(ctx context.Context, subjects []projection.Ref) (shares [][]projection.Ref, err error) {
	if len(subjects) == 1 {
		return [][]projection.Ref{subjects}, nil
	}
	isPatient := func(r projection.Ref) int {
		if r.Type == patientType {
			return 1
		}
		return 0
	}
	subjects = slices.Compact(slices.SortedFunc(slices.Values(subjects), func(a, b projection.Ref) int {
		return cmp.Or(cmp.Compare(isPatient(a), isPatient(b)), cmp.Compare(a.Type, b.Type), cmp.Compare(a.ID, b.ID))
	}))
	for some := range slices.Chunk(subjects, shareSubjects) {
		if err := p.settlePatients(ctx); err != nil {
			return nil, err
		}
		var sizes map[projection.Ref]int
		err := p.withTables(ctx, "erase", func(tx pgx.Tx) (err error) {
			sizes, err = referringCounts(ctx, tx, newErasure(some, nil).patients())
			return err
		})
		if err != nil {
			return nil, err
		}
		shares = append(shares, bySize(some, sizes)...)
	}
	return shares, nil
}

// settlePatients sorts the latest writes into the indexes of Patients, where the role may. Until then, each Patient
// that is looked for is compared with every one of them. It holds up no writer.
func (p Projection) settlePatients(ctx context.Context) error {
	err := p.exec(ctx, "erase", `
		SELECT gin_clean_pending_list(c.oid) FROM pg_class c JOIN pg_am am ON am.oid = relam
		WHERE relnamespace = 'operator'::regnamespace AND amname = 'gin' AND pg_has_role(relowner, 'USAGE')`)
	if inClass(sqlState(err), "42", "XX") { // A swap has just dropped one.
		return nil
	}
	return err
}

func bySize(subjects []projection.Ref, sizes map[projection.Ref]int) (shares [][]projection.Ref) {
	start, versions := 0, 0
	for i, subject := range subjects {
		if i > start && versions+sizes[subject] > shareVersions {
			shares = append(shares, subjects[start:i])
			start, versions = i, 0
		}
		versions += sizes[subject]
	}
	return append(shares, subjects[start:])
}

// referringCounts counts, for each Patient, the stored versions that refer to it.
func referringCounts(ctx context.Context, tx pgx.Tx, patients []string) (map[projection.Ref]int, error) {
	all, err := holdings(ctx, tx)
	if err != nil {
		return nil, err
	}
	counts := map[projection.Ref]int{}
	for _, h := range all {
		sql := `SELECT patient, count(*) FROM ` + h.versions() + `, unnest(patients) patient
			WHERE patients && $1 GROUP BY patient`
		rows, _ := tx.Query(ctx, sql, patients) // Its error is also the rows'.
		var id string
		var count int
		_, err := pgx.ForEachRow(rows, []any{&id, &count}, func() error {
			counts[projection.Ref{Type: patientType, ID: id}] += count
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return counts, nil
}
