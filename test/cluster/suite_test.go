//go:build cluster

// Package cluster installs the packaged chart and the built image on the lab's two-node cluster, and
// drives them as an operator would. With SIGHTLINE_CLUSTER=sightline it uses the cluster of
// `make cluster-up` and leaves it up. Each test can run alone:
//
//	make cluster TESTFLAGS='-run TestCluster/faults/crash'
package cluster

import "testing"

type test struct {
	name string
	run  func(*testing.T, *site)
}

func TestCluster(t *testing.T) {
	s := newSite(t)

	// These leave the agents alone, and so can share the time that they spend waiting.
	t.Run("workloads", func(t *testing.T) {
		s.install(t)
		for _, tc := range []test{
			{"container-kinds", testContainerKinds},
			{"exec-under-default-deny", testExecUnderDefaultDeny},
			{"host-network", testHostNetwork},
			{"static-pod", testStaticPod},
			{"sandboxed", testSandboxed},
			{"selection", testSelection},
			{"live-values", testLiveValues},
			{"own-node-only", testOwnNodeOnly},
		} {
			t.Run(tc.name, func(t *testing.T) {
				t.Parallel()
				s.watch(t)
				tc.run(t, s)
			})
		}
	})
	s.run(t, test{"token", testToken})

	t.Run("faults", func(t *testing.T) {
		s.runFaults(t, []fault{
			{"at-rest", testAtRest},
			{"new-node", testNewNode},
			{"pod-failure", testPodFailure},
			{"off-switch", testOffSwitch},
			{"crash", testCrash},
			{"sigterm", testSIGTERM},
			{"agent-away", testAgentAway},
			{"runtime-restart", testRuntimeRestart},
			{"silent-agents", testSilentAgents},
			{"upgrade", testUpgrade},
			{"privileges", testPrivileges},
			{"api-server-away", func(t *testing.T, g *guarded) { testAPIServerAway(t, g, 0) }},
		})
	})

	s.run(t, test{"one-shot-with-nri", oneShots(10).withNRI})
	s.run(t, test{"one-shot-without-nri", oneShots(10).withoutNRI})
	s.run(t, test{"sinks", testSinks})
	s.run(t, test{"monitoring", testMonitoring})
	s.run(t, test{"baselines", testBaselines})
	s.run(t, test{"sensors", testSensors})
	s.run(t, test{"uninstall", testUninstall})
}

func (s *site) run(t *testing.T, tc test) {
	t.Run(tc.name, func(t *testing.T) {
		s.watch(t)
		tc.run(t, s)
	})
}
