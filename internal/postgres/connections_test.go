package postgres_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/pgbed"
	"github.com/fhiroperator/fhir-operator/dev/rig"
	"github.com/fhiroperator/fhir-operator/dev/stack"
	"github.com/fhiroperator/fhir-operator/internal/report"
)

func TestASweepMakesDoWithFewConnections(t *testing.T) {
	for name, c := range map[string]struct {
		role, parameter string
		most            int
	}{
		"a limit on the role": {"CONNECTION LIMIT 3", "", 3},
		"a single one":        {"CONNECTION LIMIT 1", "", 1},
		"pool_max_conns":      {"", "&pool_max_conns=2", 2},
	} {
		t.Run(name, func(t *testing.T) {
			admin := pgbed.New(t)
			service, url := admin.NewService(c.role)
			b := admin.Replica(url + c.parameter)
			b.Fill(500)
			b.Sweep()
			b.Declare(b.ChangedBP())
			b.Sweep()
			b.EqualsServer()
			open, err := strconv.Atoi(b.SQL(`SELECT count(*) FROM pg_stat_activity WHERE usename = '` + service + `'`))
			rig.Must(t, err)
			if open > c.most {
				t.Errorf("%d connections are open", open)
			}
		})
	}
}

func TestWhatAnotherRoleMakesBelongsToTheService(t *testing.T) {
	admin := pgbed.New(t)
	_, url := admin.NewService("")
	service := admin.Replica(url)
	admin.Fill(5)
	service.Sweep()
	admin.Declare(admin.ChangedBP(), admin.BPNamed("added"))
	admin.Sweep()

	service.Views = admin.Views
	amend(admin, "o1", "p1")
	service.Sweep()
	service.EqualsServer()
	erase(service, "Patient/p2")
	const owners = `SELECT count(DISTINCT tableowner) FROM pg_tables WHERE schemaname IN ('public', 'operator')`
	admin.Equal(admin.SQL(owners), "1")
}

func TestAnAdministratorsFirstSweepIsForTheDatabasesOwner(t *testing.T) {
	admin := pgbed.New(t)
	name, url := admin.NewRole("service", "")
	admin.SQL(`ALTER DATABASE ` + admin.DatabaseName() + ` OWNER TO ` + name)
	admin.Sweep()
	amend(admin, "o1", "p1")
	admin.Replica(url).Sweep()
	admin.EqualsServer()
}

func TestTablesThatAnotherRoleLeftAreHandedOver(t *testing.T) {
	admin := pgbed.New(t)
	_, url := admin.NewService("")
	service := admin.Replica(url)
	admin.Sweep()
	amend(admin, "o1", "p1")
	service.Contains(service.TrySweep().Error, "permission denied")
	_, statements, err := service.DB.Inspect(t.Context())
	rig.Must(t, err)
	admin.SQL(strings.Join(statements, "; "))
	service.Sweep()

	admin.SQL(`ALTER TABLE bp OWNER TO postgres; ALTER TABLE operator.versions_1 OWNER TO postgres`)
	service.Contains(service.TrySweep().Error, "belong to another role")
	admin.Equal(admin.Sweep().Changes[0].Action, report.Repair)
	amend(admin, "o2", "p1")
	service.Sweep()
	service.EqualsServer()
}

func TestARoleThatIsNotTheOwnerMakesNoTable(t *testing.T) {
	b := loaded(t, 2)
	name, url := b.NewService("")
	b.SQL(`GRANT ALL ON SCHEMA operator TO ` + name + `; GRANT ALL ON ALL TABLES IN SCHEMA operator, public TO ` + name)
	other := b.Replica(url)
	other.Declare(b.BP(), b.BPNamed("added"))
	b.Contains(other.TrySweep().Error, "belong to the role postgres")
	b.Equal(b.SQL(`SELECT to_regclass('added')`), "")
}

func TestAStandbyIsRefusedAndPassedOver(t *testing.T) {
	b := loaded(t, 2)
	standby, err := stack.StartPostgres(false)
	t.Cleanup(standby.Close)
	rig.Must(t, err)
	database := b.DatabaseName()
	rig.Must(t, standby.Exec("postgres", `CREATE DATABASE `+database))
	rig.Must(t, standby.RestartAsStandby())

	_, _, err = b.Replica(standby.URL(database)).DB.Inspect(t.Context())
	b.Contains(err.Error(), "read-only")
	both := strings.Replace(b.Database, "@", "@127.0.0.1:"+strconv.Itoa(standby.Port)+",", 1)
	b.Replica(both).Sweep()
}

func TestConnectionsToAPrimaryThatBecameReadOnlyAreDropped(t *testing.T) {
	b := pgbed.New(t)
	former, err := stack.StartPostgres(false)
	t.Cleanup(former.Close)
	rig.Must(t, err)
	database := b.DatabaseName()
	rig.Must(t, former.Exec("postgres", `CREATE DATABASE `+database))
	b.Fill(200)
	b.Sweep()
	replica := b.Replica(strings.Replace(b.Database, "@", "@127.0.0.1:"+strconv.Itoa(former.Port)+",", 1))
	replica.Sweep()

	rig.Must(t, former.Exec("postgres", `ALTER SYSTEM SET default_transaction_read_only = on`))
	rig.Must(t, former.Exec("postgres", `SELECT pg_reload_conf()`))
	rig.Eventually(t, "it is read-only", func() bool { return replica.TrySweep().Error != "" })
	amend(b, "o1", "p1")
	replica.Sweep()
	b.EqualsServer()
}
