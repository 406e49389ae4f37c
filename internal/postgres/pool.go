package postgres

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"
)

const (
	// spareConnections are kept from the work on views, so that leases and records do not queue behind it.
	spareConnections = 4
	// crowdedWait is how long a use waits for a connection while the server refuses any more.
	crowdedWait = 10 * time.Second
	// crowdedFor is how long the pool stays one smaller after such a refusal.
	crowdedFor = time.Minute
)

// pool lends connections. It makes do with as many as the server allows, and leaves a server that has become read-only.
type pool struct {
	conns *pgxpool.Pool
	size  int64
	// users bounds all uses, and viewUsers those that may wait for a view's lock.
	users, viewUsers *semaphore.Weighted
	// refused counts the permits of users that are kept back because the server refused a connection.
	refused atomic.Int64
}

func newPool(login Login, writers int) (*pool, error) {
	config, err := login.parse(writers + spareConnections)
	if err != nil {
		return nil, err
	}
	size := int64(config.MaxConns)
	config.BeforeConnect = func(_ context.Context, conn *pgx.ConnConfig) error {
		current, err := login.parse(int(size)) // The password may have been rotated.
		if err != nil {
			return err
		}
		*conn = *current.ConnConfig
		return nil
	}
	conns, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	forViews := size - min(spareConnections, size/2)
	return &pool{
		conns:     conns,
		size:      size,
		users:     semaphore.NewWeighted(size),
		viewUsers: semaphore.NewWeighted(forViews),
	}, nil
}

func (p *pool) use(ctx context.Context, work func(*pgxpool.Conn) error) error {
	conn, err := p.acquire(ctx)
	if err != nil {
		return err
	}
	defer p.users.Release(1)
	defer conn.Release()
	err = work(conn)
	if sqlState(err) == readOnlyTransaction {
		p.conns.Reset() // After a failover, the same URL may lead to the new primary.
	}
	return err
}

// acquire returns a connection with a permit of users, or an error with none.
func (p *pool) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	deadline := time.Now().Add(crowdedWait)
	for {
		if err := p.users.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		conn, err := p.conns.Acquire(ctx)
		if err == nil {
			return conn, nil
		}
		if sqlState(err) != tooManyConnections || time.Now().After(deadline) {
			p.users.Release(1)
			return nil, err
		}
		p.shrink()
	}
}

// shrink keeps a permit back for a while, so that its holder waits for a connection that exists. The last one comes
// back soon, to try again.
func (p *pool) shrink() {
	keep := crowdedFor
	if p.refused.Add(1) >= p.size {
		keep = 100 * time.Millisecond
	}
	time.AfterFunc(keep, func() {
		p.refused.Add(-1)
		p.users.Release(1)
	})
}
