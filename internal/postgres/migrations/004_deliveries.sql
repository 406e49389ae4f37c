-- A sighting becomes a track: how far a receiver's Subscriptions have been followed. A plan's has its Type/id for a name.
ALTER TABLE operator.sightings RENAME TO tracks;
ALTER TABLE operator.tracks RENAME delivering_at TO through;
ALTER TABLE operator.tracks
    ADD since timestamptz, ADD looked timestamptz, ADD working_at timestamptz, ADD redeclared timestamptz,
    ADD version text NOT NULL DEFAULT '', ADD delivering boolean NOT NULL DEFAULT false,
    ADD criteria text NOT NULL DEFAULT '', ADD queue text NOT NULL DEFAULT '',
    ADD copies text[] NOT NULL DEFAULT '{}', ADD sight text NOT NULL DEFAULT '';
UPDATE operator.tracks SET since = through, looked = through, working_at = through;
ALTER TABLE operator.tracks ALTER since SET NOT NULL, ALTER looked SET NOT NULL, ALTER working_at SET NOT NULL;
CREATE INDEX ON operator.tracks (name);
CREATE INDEX ON operator.tracks (name) WHERE NOT delivering;

-- Nothing says what caused an older gap, or what was resent. Those of the last week are left for a person to look at.
ALTER TABLE operator.gaps DROP CONSTRAINT gaps_pkey,
    ADD id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    ADD cause text NOT NULL DEFAULT 'unknown', ADD about text NOT NULL DEFAULT '',
    ADD is_outage boolean NOT NULL DEFAULT false, ADD certain boolean NOT NULL DEFAULT false,
    ADD criteria text NOT NULL DEFAULT '', ADD delivered text[] NOT NULL DEFAULT '{}', ADD closed timestamptz;
UPDATE operator.gaps SET closed = until WHERE until < now() - interval '7 days';
CREATE INDEX ON operator.gaps (code, system, name);
CREATE INDEX ON operator.gaps (cause) WHERE closed IS NULL;

-- What people have done about one version of a resource, for one receiver.
CREATE TABLE operator.marks (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    code      text NOT NULL,
    system    text NOT NULL,
    name      text NOT NULL,
    resource  text NOT NULL,
    version   text NOT NULL,
    written   timestamptz NOT NULL,
    resends   integer NOT NULL DEFAULT 0,
    -- Which of them the server was last seen to accept, and when.
    confirmed integer NOT NULL DEFAULT 0,
    resent_at timestamptz,
    dismissed boolean NOT NULL DEFAULT false
);
CREATE INDEX ON operator.marks (written, resource);
CREATE INDEX ON operator.marks (resent_at);

-- The last look at each main queue.
CREATE TABLE operator.queues (
    name        text PRIMARY KEY,
    identity    text NOT NULL,
    seen        timestamptz NOT NULL,
    holds_since timestamptz NOT NULL
);

-- Each problem, from when it was first found until it was found to be gone. Its source is a job's key, or "status".
CREATE TABLE operator.problems (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source  text NOT NULL,
    kind    text NOT NULL,
    subject text NOT NULL,
    detail  text NOT NULL,
    since   timestamptz NOT NULL,
    until   timestamptz
);
CREATE UNIQUE INDEX ON operator.problems (source, kind, subject) WHERE until IS NULL;
CREATE INDEX ON operator.problems (until);

CREATE INDEX ON operator.audit (at) WHERE change->>'action' <> 'renew';
