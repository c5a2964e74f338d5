"""The metrics' names in tables and figures."""

LABELS = {
    "foldscore": "FoldScore",
    "gdt_ha_ca": "GDT-HA",
    "lddt_atom14": "lDDT",
    "cad_atom14": "CAD",
    "sg_atom14": "SphereGrinder",
    "sc_atom14": "Side chains",
    "molprobity_clash_atom14": "Clash",
    "bb_atom14": "Backbone",
    "dipdiff_atom14": "DipDiff",
    "gdt_ts_ca": "GDT-TS",
    "lddt_ca": "lDDT-CA",
    "lddt_backbone_atom14": "lDDT, backbone",
    "tm_score": "TM-score",
    "rmsd_ca": "RMSD-CA, Å",
    "lddt_symmetric": "lDDT, symmetric",
}
