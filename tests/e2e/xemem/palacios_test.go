//go:build e2e && full

package xemem

import (
	"testing"
	"time"

	h "skerry.io/skerry/tests/harness"
	"skerry.io/skerry/tests/harness/peer"
)

// recast runs tests with other runtimes in the places of the two enclaves.
func recast(t *testing.T, a, b h.Runtime, which []direction, tests ...func(*testing.T)) {
	become := func(a, b h.Runtime, which []direction) {
		newStage(t).vacate(enclaveA, enclaveB)
		places[enclaveA].runtime, places[enclaveB].runtime, tried = a, b, which
	}
	become(a, b, which)
	defer become(h.Kitten, h.Kitten, directions)
	h.Repeat(t, h.Palacios, tests...)
}

// betweenTwo are the tests that run in each direction.
var betweenTwo = []func(*testing.T){
	TestSharing,
	TestStockBehaviourWithEachLibrary,
	TestExtensions,
	TestSegmentsEndWithExecAndWithTheLastClose,
	TestEveryKindOfMemoryCanBeExported,
	TestExportersReadOnlyMemoryStaysSo,
	TestReadOnlyAttachmentStaysSo,
	TestChangesToTheExportersMappingsShowAtOnce,
	TestNoByteOutsideTheRangeShows,
	TestSystemCallsOnAnAttachment,
	TestMutuallyAttachedProcessesDieInAnyOrder,
	TestRandomActionsAgreeWithAModel,
}

func TestPalaciosSharesWithLinuxAndWithGuests(t *testing.T) {
	recast(t, h.Palacios, h.Palacios, directions[1:], append([]func(*testing.T){
		TestContainersGetTheDeviceWithoutPrivilege,
		TestBadArgumentsWithEachLibrary,
		TestSegmentIDsAreNotGuessable,
		TestModeBitsApplyWithinAGroup,
		TestExtensionsRefuseBadArguments,
		TestWaitingLookupCanBeInterruptedAndKilled,
		TestBadIoctlArgumentsGetAnErrorNumber,
		TestIoctlsSurviveExtremeValues,
		TestDescriptorServesOnlyItsOpener,
		TestListingShowsSegmentsOwnersAndAttachments,
		TestPinnedPagesAreChargedToTheExporter,
		TestProgramsGoOnWorkingBeyondThePinLimit,
	}, betweenTwo...)...)
}

func TestPalaciosAttachesAnEnclavesMemory(t *testing.T) {
	recast(t, h.Kitten, h.Palacios, directions[3:4], append(betweenTwo, TestExportersCoreTakesNoInterruptWhileOthersAttach)...)
}

func TestPalaciosExportsToAnEnclave(t *testing.T) {
	recast(t, h.Palacios, h.Kitten, directions[3:4], betweenTwo...)
}

func TestPalaciosComesAndGoesAsAnEnclaveDoes(t *testing.T) {
	recast(t, h.Palacios, h.Palacios, nil,
		TestContainerThatDoesNotAskHasNoDevice,
		TestAnotherGroupIsRefusedEvenWithTheRightID,
		TestModeBitsFollowAChangeOfUser,
		TestImportersNeverSeeTheNextTenantOfAKilledEnclave,
		TestMutuallyAttachedContainersDieInAnyOrder,
		TestPythonPackage,
		TestKernelHasNotComplained,
	)
}

// Attaching is lazy, so each large page is read too. A read in each small page is only logged: it times the
// emulator's TLB, where every miss of a guest's costs two.
func TestPalaciosAttachesAtHalfAnEnclavesRate(t *testing.T) {
	each(t, []place{linuxA, enclaveA}, func(s stage, from place) {
		share := s.spawn(from).Export(great)
		took := map[h.Runtime]time.Duration{}
		for _, runtime := range []h.Runtime{h.Kitten, h.Palacios} {
			host := s.visitor("importer", runtime, "--memory 768m "+peer.InGroup(group))
			importer := host.Root(s.t)
			access := importer.Get(share.Segment, peer.ReadWrite)
			attach := func(stride int) time.Duration {
				return time.Duration(least(16, func() uint64 { return importer.Do("time-attach", access, great, stride, 1) }))
			}
			s.t.Logf("with a read in each small page, %s takes %s", runtime, attach(page))
			took[runtime] = attach(large)
			host.Stop(s.t)
		}
		ratio := float64(took[h.Kitten]) / float64(took[h.Palacios])
		s.t.Logf("512 MiB take %s in an enclave and %s in a guest: %.2f of the rate", took[h.Kitten], took[h.Palacios], ratio)
		if ratio < 0.5 {
			s.t.Error("want at least half")
		}
	})
}
