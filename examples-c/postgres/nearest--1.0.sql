\echo Use "CREATE EXTENSION nearest" to load this file. \quit

-- The id of the row that is nearest to the vector, or null if there are no rows.
CREATE FUNCTION nearest(real[]) RETURNS integer AS 'MODULE_PATHNAME' LANGUAGE c STRICT PARALLEL SAFE;

-- Ends the background worker. The next one reads the table again, and searches wait for it.
CREATE FUNCTION nearest_refresh() RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM pg_stat_clear_snapshot();
  IF NOT bool_and(pg_terminate_backend(pid, 60000)) FROM pg_stat_activity WHERE backend_type = 'nearest' THEN
    RAISE 'the background worker "nearest" could not be ended';
  END IF;
END $$;

-- A search shows rows whatever the table's privileges are.
REVOKE ALL ON FUNCTION nearest(real[]), nearest_refresh() FROM PUBLIC;
