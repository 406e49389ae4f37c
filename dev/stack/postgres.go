package stack

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// Postgres is a cluster of its own, in a temporary folder.
type Postgres struct {
	*Service
	databases atomic.Int64
}

// Program finds one of PostgreSQL's programs. Debian keeps them off the PATH.
func Program(name string) string {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name); len(found) > 0 {
		return found[len(found)-1]
	}
	return name
}

// StartPostgres starts a cluster. Only a durable one waits for the disk, as one in production does.
func StartPostgres(durable bool) (*Postgres, error) {
	s, err := newService("postgres", asNobody)
	p := &Postgres{Service: s}
	if err != nil {
		return p, err
	}
	options := strings.Fields("-D data -U postgres -A trust -E UTF8 --locale=C --no-sync")
	initdb := s.prepare(append([]string{Program("initdb")}, options...)...)
	if output, err := initdb.CombinedOutput(); err != nil {
		return p, fmt.Errorf("initdb: %w: %s", err, output)
	}
	s.signal = syscall.SIGQUIT
	s.command = []string{
		Program("postgres"),
		"-D", "data",
		"-p", strconv.Itoa(s.Port),
		"-h", "127.0.0.1",
		"-k", "",
		"-N", "300",
		"-c", "shared_buffers=512MB",
		"-c", "max_wal_size=4GB",
		"-c", "fsync=" + strconv.FormatBool(durable),
	}
	s.ready = func() error { return p.Exec("postgres", "SELECT") }
	return p, s.Start()
}

// RestartAsStandby makes the cluster a read-only standby, of no primary.
func (p *Postgres) RestartAsStandby() error {
	p.Kill()
	if err := p.prepare("touch", "data/standby.signal").Run(); err != nil {
		return err
	}
	return p.Start()
}

// URL is the superuser's connection string for a database.
func (p *Postgres) URL(database string) string { return databaseURL(p.Port, database) }

func databaseURL(port int, database string) string {
	return "postgres://postgres@" + address(port) + "/" + database + "?sslmode=disable"
}

// Exec runs SQL on a connection of its own.
func (p *Postgres) Exec(database, sql string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, p.URL(database))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}

// NewDatabase creates an empty database and returns its name.
func (p *Postgres) NewDatabase() (string, error) {
	name := fmt.Sprintf("db%d", p.databases.Add(1))
	return name, p.Exec("postgres", "CREATE DATABASE "+name)
}

const pgBouncerINI = `[databases]
* = host=127.0.0.1 port=%d user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 5
server_round_robin = 1
server_login_retry = 1
`

// StartPgBouncer puts PgBouncer, in transaction mode, in front of the cluster, and returns a database's URL through it.
func (p *Postgres) StartPgBouncer(database string) (*Service, string, error) {
	s, err := newService("pgbouncer", asNobody)
	if err != nil {
		return s, "", err
	}
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program = "/usr/sbin/pgbouncer"
	}
	s.command = []string{program, "pgbouncer.ini"}
	err = os.WriteFile(filepath.Join(s.dir, "pgbouncer.ini"), fmt.Appendf(nil, pgBouncerINI, p.Port, s.Port), 0o644)
	if err == nil {
		err = s.Start()
	}
	return s, databaseURL(s.Port, database), err
}
