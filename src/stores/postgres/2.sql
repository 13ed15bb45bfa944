-- Format 2. A commit names the format that its writer knows, and fails if that is not the database's.
ALTER FUNCTION tickd_commit(jsonb, text) RENAME TO tickd_apply;

CREATE FUNCTION tickd_commit(batch jsonb, channel text, known bigint) RETURNS integer[] LANGUAGE plpgsql AS $$
BEGIN
  -- Under the lock, which a migration holds too.
  PERFORM pg_advisory_xact_lock('tickd_format'::regclass::oid::bigint);
  IF known <> (SELECT max(format) FROM tickd_format) THEN
    RAISE EXCEPTION 'a newer tickd has upgraded this database; upgrade this one too';
  END IF;
  RETURN tickd_apply(batch, channel);
END $$;

-- What a tickd of format 1 calls. It looks at the format only when it starts.
CREATE FUNCTION tickd_commit(batch jsonb, channel text) RETURNS integer[] LANGUAGE sql AS $$
  SELECT tickd_commit(batch, channel, 1)
$$;

DO $$
DECLARE kind text;
BEGIN
  FOREACH kind IN ARRAY ARRAY[
    'printouts', 'damaged', 'backfills', 'sources', 'seen', 'blobs', 'blob_uses', 'posts', 'conversations'
  ] LOOP
    EXECUTE format('CREATE TABLE %I (LIKE tickd_notes INCLUDING ALL)', 'tickd_' || kind);
    EXECUTE format('CREATE TABLE %I (LIKE tickd_notes_listings INCLUDING ALL)', 'tickd_' || kind || '_listings');
  END LOOP;
END $$;
