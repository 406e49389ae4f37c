package postgres

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fhiroperator/fhir-operator/internal/input"
)

var (
	errReadOnly   = errors.New("it is read-only, as a standby is: point database.url at the primary")
	errInvalidURL = errors.New("database.url is not a valid PostgreSQL URL, " +
		"such as postgres://user:password@host:5432/database, or names a file that cannot be read")
	errJDBC = errors.New("database.url is a JDBC URL: leave out jdbc:, as in postgres://user:password@host/database")
)

// Login is how to reach the database.
type Login struct {
	URL *input.Secret
	// Token, if set, gives the password of each new connection.
	Token func(context.Context) (string, error)
}

// connectionForm is a URL, or the first of a list of keys and values. The driver would take much else for such a list,
// and then connect to this machine.
var connectionForm = regexp.MustCompile(`^(postgres(ql)?://|[a-z_]+\s*=)`)

func (l Login) parse(defaultSize int) (*pgxpool.Config, error) {
	value, err := l.URL.Value()
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(strings.ToLower(value), "jdbc:") {
		return nil, errJDBC
	}
	config, err := pgxpool.ParseConfig(value)
	if err != nil || !connectionForm.MatchString(value) { // Its own text quotes the URL.
		return nil, errInvalidURL
	}
	// The pool's parser takes its own parameters out, and this one leaves them in.
	if whole, err := pgconn.ParseConfig(value); err != nil || whole.RuntimeParams["pool_max_conns"] == "" {
		config.MaxConns = int32(defaultSize)
	}
	conn := config.ConnConfig
	conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = 5 * time.Second
	}
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "fhir-operator"
	}
	conn.ValidateConnect = requireWritable
	if l.Token != nil {
		l.useToken(&conn.Config)
	}
	return config, nil
}

// useToken asks for one only when the server has been reached, so that its outage is not passed on to the issuer. A
// token is sent as it is, so nothing but sslmode=disable lets it go without TLS.
func (l Login) useToken(config *pgconn.Config) {
	isPlain := func(way *pgconn.FallbackConfig) bool { return way.TLSConfig == nil }
	first := &pgconn.FallbackConfig{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}
	secure := slices.DeleteFunc(append([]*pgconn.FallbackConfig{first}, config.Fallbacks...), isPlain)
	if len(secure) > 0 {
		config.Host, config.Port, config.TLSConfig = secure[0].Host, secure[0].Port, secure[0].TLSConfig
		config.Fallbacks = secure[1:]
	}
	config.AfterNetConnect = func(ctx context.Context, config *pgconn.Config, conn net.Conn) (net.Conn, error) {
		token, err := l.Token(ctx)
		if err != nil {
			return conn, fmt.Errorf("get a token: %w", err)
		}
		config.Password = token
		return conn, nil
	}
}

// requireWritable makes a URL of several hosts lead to the primary.
func requireWritable(ctx context.Context, conn *pgconn.PgConn) error {
	results, err := conn.Exec(ctx, `SHOW transaction_read_only`).ReadAll()
	if err != nil {
		return err
	}
	if string(results[0].Rows[0][0]) == "on" {
		return errReadOnly
	}
	return nil
}
