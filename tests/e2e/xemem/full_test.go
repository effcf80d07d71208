//go:build e2e && full

package xemem

import (
	"strings"
	"testing"

	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

func init() { ourBuilds = append(ourBuilds, build{"glibc", "glibc", ""}) }

func TestManyRandomActionsAgreeWithAModel(t *testing.T) { runModel(t, "2", 5000) }

func TestContainerThatDoesNotAskHasNoDevice(t *testing.T) {
	each(t, runtimes(), func(s stage, runtime h.Runtime) {
		s.vacate(enclaveB)
		s.Output(runtime, h.Program("sh", "-c", "[ ! -e /dev/xpmem ] && [ ! -e /usr/lib/libxpmem.so.0 ]"))
	})
}

func TestModeBitsFollowAChangeOfUser(t *testing.T) {
	each(t, runtimes(), func(s stage, runtime h.Runtime) {
		segment := s.spawn(enclaveA).Do("make", 0, page, peer.ByMode, 0o600)
		host := s.visitor("root", runtime, peer.InGroup(group))
		for user, outcome := range map[int]string{1000: peer.OK, 1003: "EACCES"} {
			p := host.Spawn(s.t)
			p.Do("version")
			p.Do("setgid", user)
			p.Do("setuid", user)
			p.Expect(outcome, "get", segment, peer.ReadWrite, peer.ByMode, 0)
		}
	})
}

func TestImportersNeverSeeTheNextTenantOfACrashedEnclave(t *testing.T) {
	s := newStage(t)
	s.spawn(enclaveA)
	s.InjectFaults()
	expectNoNextTenant(s, "--security-opt seccomp=unconfined", func(host *peer.Host) {
		if answer, err := host.Ask("fault 1", peer.Patience); err == nil {
			t.Fatalf("the co-kernel did not panic: %s", answer)
		}
	})
}

func TestMutuallyAttachedContainersDieInAnyOrder(t *testing.T) {
	pairs := [][2]h.Runtime{{h.Runc, h.Runc}, {h.Runc, h.Class()}, {h.Class(), h.Runc}, {h.Class(), h.Class()}}
	each(t, pairs, func(s stage, pair [2]h.Runtime) {
		s.vacate(enclaveA, enclaveB)
		first, second := s.visitor("first", pair[0], peer.InGroup(group)).Root(s.t), s.visitor("second", pair[1], peer.InGroup(group)).Root(s.t)
		first.Join(second.Export(large + page))
		share := second.Join(first.Export(large + page))
		kill := func(p *peer.Peer) {
			s.Exec("nerdctl", "kill", p.Host.Container).Output()
			p.Host.Stop(s.t)
		}
		kill(first)
		second.Expect("SIGBUS", "peek", share.View)
		kill(second)
		peer.AwaitNothingShared(s.t, s.Node)
		s.AwaitIdlePool()
	})
}

func TestPythonPackage(t *testing.T) {
	each(t, runtimes(), func(s stage, runtime h.Runtime) {
		s.vacate(enclaveB)
		tests := h.Container{Image: h.NumPy, Command: []string{"python3", "/test_on_node.py"}}
		r := s.Run(runtime, tests.With("--user 1000:1000 --cap-drop ALL "+peer.InGroup("python")))
		if r.Code != 0 || !strings.HasSuffix(r.Stderr, "\nOK\n") {
			s.t.Errorf("exit code %d:\n%s%s", r.Code, r.Stdout, r.Stderr)
		}
	})
}
