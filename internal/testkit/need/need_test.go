package need

import "testing"

// TestPrerequisites has all that tests in package harness skip without, so that
// `CI=true go test ./...` cannot pass unless they ran.
func TestPrerequisites(t *testing.T) {
	t.Run("reverse proxy", func(t *testing.T) { Programs(t, "nginx") })
	t.Run("README", func(t *testing.T) { Programs(t, "curl") })
	t.Run("broken subjects", func(t *testing.T) { Programs(t, "sh", "sleep", "cat", "yes", "tr") })
	t.Run("second implementation", func(t *testing.T) { NodeProject(t, "vectors/js") })
	t.Run("bridge", func(t *testing.T) { NodeProject(t, "cmd/hyperswarm-bridge") })
	t.Run("recorded conversations", func(t *testing.T) { Shared(t, "hiverelay/data") })
}
