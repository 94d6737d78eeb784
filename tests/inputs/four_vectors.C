// Writes four_vectors.root, since uproot cannot write such objects: root -l -b -q four_vectors.C+
#include <string>
#include <vector>

#include "Math/Vector4D.h"
#include "TFile.h"
#include "TLorentzVector.h"
#include "TTree.h"
#ifdef __CLING__
#pragma link C++ class std::vector<TLorentzVector>+;
#endif

void four_vectors() {
  TFile file("four_vectors.root", "recreate");
  TTree tree("jets", "jets");
  TLorentzVector whole, parted;
  ROOT::Math::PtEtaPhiMVector polar;
  ROOT::Math::XYZTVector cartesian;
  std::vector<TLorentzVector> many;
  float tau21;
  std::string kind;
  tree.Branch("whole", &whole, 32000, 0);
  tree.Branch("parted", &parted);
  tree.Branch("polar", &polar);
  tree.Branch("cartesian", &cartesian);
  tree.Branch("many", &many);
  tree.Branch("tau21", &tau21);
  tree.Branch("kind", &kind);
  for (int i = 0; i < 20; i++) {
    whole.SetPtEtaPhiM(300 + 10 * i, -1 + 0.1 * i, -3 + 0.3 * i, 60 + 5 * i);
    parted = whole;
    polar.SetCoordinates(300 + 10 * i, -1 + 0.1 * i, -3 + 0.3 * i, 60 + 5 * i);
    cartesian = polar;
    many.assign(i % 3, whole);
    tau21 = 0.04 * i + 0.1;
    kind = i % 2 ? "W" : "QCD";
    tree.Fill();
  }
  tree.Write();
}
