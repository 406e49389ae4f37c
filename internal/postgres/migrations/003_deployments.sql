-- What each operator run has in force, with ${keep} in place of every secret.
CREATE TABLE operator.deployments (
    -- Empty for a process that manages every owner's Subscriptions.
    owner    text PRIMARY KEY,
    -- False for the embedded defaults.
    chosen   boolean NOT NULL,
    files    jsonb NOT NULL,
    intake   text NOT NULL,
    settings jsonb NOT NULL,
    actor    text NOT NULL,
    since    timestamptz NOT NULL DEFAULT now()
);

-- Who made a definition. Nothing says who made an older one, so the embedded defaults leave it alone.
ALTER TABLE operator.views ADD origin text NOT NULL DEFAULT 'chosen' CHECK (origin IN ('chosen', 'defaults', 'trial'));

-- A pause, a sighting and a gap belong to a tag. A job's pause has no code, and nor has an older row until a process
-- that knows its name gives it one.
ALTER TABLE operator.pauses ADD code text NOT NULL DEFAULT '', ADD system text NOT NULL DEFAULT '',
    DROP CONSTRAINT pauses_pkey, ADD PRIMARY KEY (code, system, name);
ALTER TABLE operator.sightings ADD code text NOT NULL DEFAULT '', ADD system text NOT NULL DEFAULT '',
    DROP CONSTRAINT sightings_pkey, ADD PRIMARY KEY (code, system, name);
ALTER TABLE operator.gaps ADD code text NOT NULL DEFAULT '', ADD system text NOT NULL DEFAULT '',
    DROP CONSTRAINT gaps_pkey, ADD PRIMARY KEY (code, system, name, since);

-- Each Subscription that has been seen delivering as declared, until a person lets it go.
CREATE TABLE operator.managed (
    subscription_id text PRIMARY KEY,
    name            text NOT NULL,
    code            text NOT NULL,
    system          text NOT NULL,
    criteria        text NOT NULL
);
INSERT INTO operator.managed SELECT subscription_id, name, '', '', '' FROM operator.sightings ORDER BY delivering_at DESC ON CONFLICT DO NOTHING;

-- A holder that has no manifests of its own gives way to one that has.
ALTER TABLE operator.leases ADD standby boolean NOT NULL DEFAULT false;
