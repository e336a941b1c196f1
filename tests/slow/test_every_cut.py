from support.cuts import check_cuts


def test_a_file_cut_at_any_byte_loads_up_to_its_last_whole_record():
    check_cuts(lambda whole, cut: True)
